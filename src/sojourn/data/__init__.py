"""What users give: sequences, their columns and their labels."""
