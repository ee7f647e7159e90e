"""A request in, one result out: dispatch, limits, questions and subscriptions."""
