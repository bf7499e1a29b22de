"""The boundary with dataframe libraries: any user's table, as named columns of cells."""
