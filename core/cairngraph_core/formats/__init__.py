"""Values as text, the same in files, in the shell and over HTTP."""
