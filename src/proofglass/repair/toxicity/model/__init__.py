"""What the rooms of `toxicity` share: the model under repair, its edits, and the evidence."""
