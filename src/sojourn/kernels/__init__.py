"""Compiled loops. Arrays in, arrays out; a block of n rows is held as (states or columns, n)."""
