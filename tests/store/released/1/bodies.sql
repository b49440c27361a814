BEGIN TRANSACTION;
CREATE TABLE files (
            body TEXT NOT NULL, path TEXT NOT NULL, number INTEGER NOT NULL, text TEXT, PRIMARY KEY (body, path, number)
        );
INSERT INTO "files" VALUES('shop','skills/double.py',1,'def double(n):
    return 2 * n
');
INSERT INTO "files" VALUES('shop','lessons.md',2,'- Prices are in euros.
');
CREATE TABLE versions (
            body TEXT NOT NULL, number INTEGER NOT NULL, time REAL NOT NULL, summary TEXT NOT NULL, run TEXT,
            cell INTEGER, good INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (body, number)
        );
INSERT INTO "versions" VALUES('shop',1,1.79917313006964325904e+09,'save skills.double','83532d02a8',1,1);
INSERT INTO "versions" VALUES('shop',2,1.79917313007175874708e+09,'remember: Prices are in euros.','83532d02a8',1,1);
COMMIT;
PRAGMA user_version = 1;
