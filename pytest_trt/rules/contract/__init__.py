"""Judge a contract: against an older one, against declared needs, and against another model's."""
