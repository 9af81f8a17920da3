-- Schema version 5: what it adds to the file of version 4.

UPDATE settings SET value = '5' WHERE name = 'schema_version';
