"""What dqengine knows of Qlik itself: its script, its associative model and Section Access."""
