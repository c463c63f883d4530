"""Applications. Only profile search has recursions of its own, in `kernels/profile`.

The tagger and the island finder decode through `sojourn.functional`, and the classifier through `fit` and
`HMM`. For checking arguments and for files they share the library's private helpers.
"""
