"""The client: one session over a process, a stream or HTTP, in either era."""
