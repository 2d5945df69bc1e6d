"""Reading and writing users' files. Nothing here opens a path or knows a transport."""
