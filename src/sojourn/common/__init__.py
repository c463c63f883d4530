"""Helpers that know nothing of HMMs."""
