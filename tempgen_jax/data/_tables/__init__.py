"""A table to a `Series`: what each column is for, and the assembly."""
