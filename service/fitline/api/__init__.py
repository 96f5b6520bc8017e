"""The HTTP interface: one file of routes per resource, behind one gateway."""
