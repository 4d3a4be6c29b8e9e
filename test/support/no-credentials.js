// Import this first. Child processes inherit the cleared environment, so no client can find a real credential.
for (const name of Object.keys(process.env)) {
  if (/^(ANTHROPIC_|AWS_|GOOGLE_|GCLOUD_|GCP_|GCE_|CLOUDSDK_|CLOUD_ML_|AZURE_)/.test(name)) delete process.env[name];
}
// Without a key the SDK looks for a saved profile, so point it at a folder that holds none.
process.env.ANTHROPIC_CONFIG_DIR = new URL('no-profiles', import.meta.url).pathname;
