"""Test procedures, written against roles and a recorder that is handed in."""
