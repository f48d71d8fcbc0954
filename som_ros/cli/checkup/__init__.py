"""The checks of `som doctor`. They import only the standard library, as anything else may be broken."""
