"""Each answer, decided once from the tables of a run. The report only words these records."""
