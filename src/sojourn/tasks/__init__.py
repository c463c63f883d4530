"""Applications. None has a recursion or an emission of its own.

The tagger and the island finder decode through `sojourn.functional`, and the classifier through `fit` and
`HMM`. For checking arguments and for files they share the library's private helpers.
"""
