"""File formats that are not tables: sojourn's own JSON, FASTA, BED, audio, CoNLL-U and contest input."""
