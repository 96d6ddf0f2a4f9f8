"""The autoencoder for tables of continuous and categorical columns.

A table is a matrix of `cells`, NaN where missing, with `levels`: each column's number of categories, or 0 for a
continuous one. A categorical cell holds its category's position.
"""
