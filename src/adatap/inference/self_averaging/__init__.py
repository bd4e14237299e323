"""The equations with shared Onsager terms, from an ensemble or from the spectrum."""
