site_name: twisted_mcp
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_source: false
            show_bases: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - Guides:
      - Write a toolset:
          - guides/tools.md
          - guides/resources.md
          - guides/questions.md
          - guides/live.md
          - guides/dependencies.md
          - guides/asyncio.md
          - guides/testing.md
          - guides/migrating.md
      - Do more with it:
          - guides/tasks.md
          - guides/fitting.md
          - guides/apps.md
          - guides/skills.md
          - guides/composition.md
          - guides/middleware.md
          - guides/extensions.md
      - Serve it:
          - guides/streams.md
          - guides/shipping.md
          - guides/embedding.md
          - guides/deployment.md
          - guides/scaling.md
          - guides/visibility.md
          - guides/metrics.md
          - guides/trouble.md
      - Guard it:
          - guides/auth.md
          - guides/signin.md
          - guides/providers.md
      - Run a gateway:
          - guides/gateway.md
          - guides/shaping.md
          - guides/openapi.md
          - guides/callers.md
          - guides/service.md
      - Call other servers:
          - guides/client.md
          - guides/login.md
  - Reference:
      - reference/toolsets.md
      - reference/types.md
      - reference/features.md
      - reference/hosts.md
      - reference/transports.md
      - reference/tokens.md
      - reference/redis.md
      - reference/logs.md
      - reference/platforms.md
      - reference/gateway.md
      - reference/upstreams.md
      - reference/openapi.md
      - reference/client.md
      - reference/login.md
      - reference/command.md
      - reference/settings.md
      - reference/limits.md
      - reference/errors.md
      - reference/formats.md
      - reference/api.md
      - performance.md
  - Changing the library:
      - design.md
      - contributing.md
