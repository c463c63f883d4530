"""Profile HMMs of protein families: build them, search with them and align to them, as HMMER does."""

from sojourn.files.alignments import Alignment, read_alignments, write_alignment
from sojourn.files.hits import Domain, Hit, write_domain_table, write_protein_table
from sojourn.files.proteins import Proteins, read_proteins
from sojourn.tasks.profiles.aligning import align
from sojourn.tasks.profiles.building import build
from sojourn.tasks.profiles.profile import Profile, read_profiles, write_profiles
from sojourn.tasks.profiles.searching import search

__all__ = [
    "Alignment",
    "Domain",
    "Hit",
    "Profile",
    "Proteins",
    "align",
    "build",
    "read_alignments",
    "read_profiles",
    "read_proteins",
    "search",
    "write_alignment",
    "write_domain_table",
    "write_profiles",
    "write_protein_table",
]
