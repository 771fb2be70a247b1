"""All that the report draws, worked out beforehand. `web/src/data.ts` has the types."""
