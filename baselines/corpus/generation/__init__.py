"""Generation of the machine texts of a corpus with a language model."""
