"""What the rooms of `features` share: coders, a layer, a corpus, outcomes and the evidence."""
