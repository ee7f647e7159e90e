"""The Skills extension: folders of instructions that a host loads for its model.

`toolset` makes a toolset of a `SkillFolder`, which asks any server that it is in for `extension`.
`walking` finds the skills and their files, `frontmatter` reads each SKILL.md, and `entries` makes
catalog entries of them: a resource for each file, and one for each skill and each directory. So
mounts, scopes and paging are the catalog's.

Files are served from memory, never from the disk, so a digest is always that of what is served.
The extension looks for changes in a thread, and a skill's entries are then replaced all at once.
"""
