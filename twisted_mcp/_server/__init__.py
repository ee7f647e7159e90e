"""The core: a request in, one result out.

A transport hands each decoded message to a `Session`. A request becomes an `Exchange`, which
sends its one answer, and a `ClientRequest`, which says what was asked. The `Dispatcher` takes that
through middleware to a method. Methods that use an entry of the `Catalog` start an `Invocation`,
whose handler the `Runner` runs within the client's `Share` of the limits: of the slots in each
`Limiter`, and of the one `Budget` of bytes.

Beside that path are `Subscriptions` and `Notices` for changes, and the `Lifecycle`, which starts
and stops toolsets and other `Part`s. Features come in as an `Extension`, and reach back only
through the `ExtensionHost`.

Nothing here may know of bytes or sockets, of the revisions that open with `initialize`, or of any
one feature. No part makes another or looks one up: `_app.assembly` makes them, and hands each its
collaborators.
"""
