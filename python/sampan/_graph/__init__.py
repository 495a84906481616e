"""The nodes that layer functions make, and how they become a description."""
