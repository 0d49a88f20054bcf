"""The release gate: a plan of steps with requirements on their claims, and one dossier."""
