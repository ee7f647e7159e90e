"""JSON-RPC messages, their encoding, and what each revision of MCP knows."""
