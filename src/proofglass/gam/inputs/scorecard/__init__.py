"""Points scorecards: tables that people type, and those that optbinning and scorecardpy write."""
