"""Find messages in files, folders, Maildirs and mboxes."""
