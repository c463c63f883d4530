"""Tables too large for memory. Their rows are shared out into parts, and the usual reader reads each part."""
