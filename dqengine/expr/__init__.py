"""SQLite expressions over columns: parsed in `syntax`, compiled in `compiler`, run by `program`."""
