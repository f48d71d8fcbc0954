"""Which stages and topics make each graph, and how their inputs are synchronised."""
