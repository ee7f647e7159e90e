"""The testing kit: the real client and the real server, joined in memory."""
