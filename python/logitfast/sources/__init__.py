"""Where rows come from: frames, arrays, files, streams and clusters."""
