name: inline
