"""The algorithm, written against the Array API. It knows no kernel, source or optional library."""
