-- Substrate 1.x: one role that migrates the schema, and one that reads and writes it.
-- Safe to run again. The administrator is no superuser, and `login` is a psql variable.

SELECT format('CREATE ROLE %I NOLOGIN', wanted)
FROM unnest(ARRAY['substrate_owner', 'substrate_readwrite']) AS wanted
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = wanted)
\gexec

GRANT substrate_owner TO CURRENT_USER WITH SET TRUE;
GRANT substrate_owner, substrate_readwrite TO :"login";

REVOKE CONNECT ON DATABASE :"DBNAME" FROM PUBLIC;
GRANT CONNECT ON DATABASE :"DBNAME" TO :"login";

CREATE SCHEMA IF NOT EXISTS substrate AUTHORIZATION substrate_owner;

-- These reach only what is created later, so they must precede the first migration.
SET LOCAL ROLE substrate_owner;
GRANT USAGE ON SCHEMA substrate TO substrate_readwrite;
ALTER DEFAULT PRIVILEGES IN SCHEMA substrate
    GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO substrate_readwrite;
ALTER DEFAULT PRIVILEGES IN SCHEMA substrate
    GRANT USAGE, SELECT, UPDATE ON SEQUENCES TO substrate_readwrite;
ALTER DEFAULT PRIVILEGES IN SCHEMA substrate GRANT EXECUTE ON ROUTINES TO substrate_readwrite;
ALTER DEFAULT PRIVILEGES IN SCHEMA substrate GRANT USAGE ON TYPES TO substrate_readwrite;
