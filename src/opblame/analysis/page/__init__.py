"""Works out beforehand all that the HTML report draws. `web/src/data.ts` has the types."""
