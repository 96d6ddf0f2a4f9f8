#!/bin/sh
# Write .env beside compose.yaml, with fresh secrets. Usage: make-env.sh DATA_FOLDER
set -eu
data=$(cd "${1:?Name the folder that holds mcweather.toml}" && pwd)
env="$(dirname "$0")/.env"
owner=$(ls -nd "$data" | awk '{print $3}')
[ ! -e "$env" ] || { echo "$env already exists, and the databases were made with its passwords." >&2; exit 1; }
[ "$owner" != 0 ] || { echo "$data belongs to root. The containers run as its owner: give it to a user." >&2; exit 1; }
case "$data" in *\'*) echo "$data has an apostrophe, which .env cannot hold. Rename it." >&2; exit 1 ;; esac
secrets=$(
    for name in POSTGRES_PASSWORD AIRFLOW_DATABASE_PASSWORD MCWEATHER_DATABASE_PASSWORD REDIS_PASSWORD \
        AIRFLOW_ADMIN_PASSWORD AIRFLOW_JWT_SECRET AIRFLOW_API_SECRET; do
        secret=$(openssl rand -hex 32) || exit
        echo "$name=$secret"
    done
    echo "AIRFLOW_FERNET_KEY=$(openssl rand -base64 32 | tr '+/' '-_')"
)
umask 077
printf "MCWEATHER_DATA='%s'\nMCWEATHER_UID=%s\n%s\n" "$data" "$owner" "$secrets" >"$env"
echo "Wrote $env"
