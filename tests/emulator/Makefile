# The CUDA sources as a CPU library. This folder's headers take precedence over theirs.
SOURCES := emulator.cc $(shell find ../../cuda -name '*.cc' -o -name '*.cu')
OBJECTS := $(addprefix $(BUILD)/,$(addsuffix .o,$(subst ../,,$(SOURCES))))
# A fortified longjmp refuses to change stacks.
FLAGS := -std=c++17 -O1 -fPIC -fno-strict-aliasing -U_FORTIFY_SOURCE -I. -I../../cuda \
  $(addprefix -isystem ,$(INCLUDES))
COMPILE = mkdir -p $(@D) && $(CXX) $(FLAGS) $(CXXFLAGS) -include $(BUILD)/libraries.h -MMD -MP -x c++ -c

$(BUILD)/emulator.so: $(BUILD)/nanobind.o $(OBJECTS)
	$(CXX) -shared $^ -ldl -o $@

$(BUILD)/nanobind.o:
	$(CXX) $(FLAGS) -O0 -c $(NANOBIND)/nb_combined.cpp -o $@

# Other flags or another compiler pass over the .gch, and read the copy beside it.
$(BUILD)/libraries.h.gch: libraries.h
	cp $< $(BUILD) && $(CXX) $(FLAGS) $(CXXFLAGS) -x c++-header $< -o $@

$(BUILD)/%.o: % $(BUILD)/libraries.h.gch
	$(COMPILE) $< -o $@

$(BUILD)/%.o: ../../% $(BUILD)/libraries.h.gch
	$(COMPILE) $< -o $@

-include $(OBJECTS:.o=.d)
