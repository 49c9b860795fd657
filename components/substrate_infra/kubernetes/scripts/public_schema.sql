-- Substrate 0.2, and AX: one login that keeps its own tables in the public schema.
-- Safe to run again. The administrator is no superuser, and `login` is a psql variable.

REVOKE CONNECT ON DATABASE :"DBNAME" FROM PUBLIC;

-- Substrate starts with CREATE SCHEMA IF NOT EXISTS, which needs CREATE even when it does exist.
GRANT CONNECT, CREATE ON DATABASE :"DBNAME" TO :"login";
GRANT USAGE, CREATE ON SCHEMA public TO :"login";
