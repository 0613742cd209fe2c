-- Runs, tasks, charters and commands now carry the version of their shape, and older ones are
-- upgraded as they are read. No table changes: this migration makes an older Rota refuse the store.
SELECT 1 WHERE 0;
