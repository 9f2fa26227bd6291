"""Find moments in a person's photos, and forecast their pace and weight."""
