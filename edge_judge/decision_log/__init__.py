"""Every judgement and its feedback, in bounded files that survive a power cut."""
