"""Questions, passages, the arms' prompts, and how a reply is marked."""
