"""Tables, figures and an HTML page, built from the records of a results directory."""
