"""Redis or Valkey, as the bus and the store of tasks that several processes share."""
