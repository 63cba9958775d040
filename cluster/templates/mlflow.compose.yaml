# A shared MLflow server on PostgreSQL. Name your image, and then:
#   POSTGRES_PASSWORD=... docker compose --file mlflow.compose.yaml up --detach
# MLflow asks for no password, so it listens on loopback. For a private network, set MLFLOW_BIND to this machine's
# address there and MLFLOW_HOST to the name that clients use.
name: causal-sweeps-mlflow
services:
  database:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 5s
  mlflow:
    image: REGISTRY/causal-sweeps:0.1.0
    restart: unless-stopped
    depends_on:
      database: {condition: service_healthy}
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
      # Otherwise the server takes 5 GB.
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --workers=2
      - --backend-store-uri=postgresql+psycopg://mlflow@database/mlflow
      # These two let sweeps write hundreds of runs in a request, and have the server draw their files when asked.
      - --app-name=causal-sweeps
      - --artifacts-destination=causal-sweeps+file:///data/artifacts
      - --allowed-hosts=${MLFLOW_HOST:-localhost}:5000,${MLFLOW_BIND:-127.0.0.1}:5000,localhost:*,127.0.0.1:*
      # The UI's searches are refused unless its own address is listed here.
      - --cors-allowed-origins=http://${MLFLOW_HOST:-localhost}:5000,http://${MLFLOW_BIND:-127.0.0.1}:5000
    ports: ["${MLFLOW_BIND:-127.0.0.1}:5000:5000"]
    volumes: ["artifacts:/data"]
volumes:
  database:
  artifacts:
