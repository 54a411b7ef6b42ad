"""The SQLite database.

Functions that write take the controller's one `sqlite_utils.Database`. Those that read take a
plain connection, so that a command need not wait for sqlite-utils to load numpy and pandas.
"""
